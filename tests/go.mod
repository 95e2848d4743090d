module usher.dev/usher/tests

go 1.26.0
