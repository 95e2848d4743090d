# Passed to go test, as in `make test TESTFLAGS='-race -run Quota'`.
TESTFLAGS ?=

.PHONY: help run build test test-short lint generate check-generated clean kwok

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-16s %s\n", $$1, $$2 }' Makefile

run: build kwok ## Try Usher on a simulated cluster, until Ctrl-C
	@go build -o .cache/demo/demo ./tools/demo
	@exec hack/with servers .cache/demo/demo

build: ## Build bin/usher
	@echo "Building bin/usher; the first build takes a few minutes"
	@go build -o bin/usher ./cmd/usher

# `work` is every module of go.work, where ./... would be the root module alone. Results are not
# cached, because Go cannot see that a program which a test runs has changed.
test: build kwok ## Run every test, against real NATS, Postgres and Kubernetes
	RIG_USHER="$$PWD/bin/usher" hack/with servers go test -count=1 -timeout=15m $(TESTFLAGS) work

test-short: ## Run the tests that need no other program
	go test $(TESTFLAGS) ./...

lint: ## Run go vet, golangci-lint and buf lint
	go vet work
	hack/with golangci-lint golangci-lint run ./... ./tests/... ./tools/...
	hack/with buf buf lint

generate: ## Regenerate the protobuf code and the CRDs
	hack/generate

check-generated: ## Fail if `make generate` would change anything
	hack/check-generated

clean: ## Remove what was built and installed
	rm -rf bin .cache

# The local cluster would build it on demand, but in silence and against a deadline.
kwok:
	@echo "Building kwok, which simulates nodes"
	@go tool -n kwok >/dev/null
