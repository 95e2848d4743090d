# Go cross-compiles, and no step runs on the target's architecture, so either machine builds both images.
ARG GO_IMAGE=golang:1.26.8

FROM --platform=$BUILDPLATFORM $GO_IMAGE AS build
WORKDIR /src
COPY . .
ARG TARGETARCH VERSION
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    GOARCH=$TARGETARCH hack/build-static /out ./cmd/usher

# It comes second so as to find most of its packages compiled.
FROM build AS build-compose
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    GOARCH=$TARGETARCH hack/build-static /out ./tools/compose ./tools/compose/probe

# What compose.yaml needs besides Usher. It is never released.
FROM scratch AS compose
COPY --from=build-compose /out/compose /compose
COPY --from=build-compose /out/probe /health/probe
USER 65532:65532
ENTRYPOINT ["/compose"]

FROM scratch AS usher
ARG VERSION
LABEL org.opencontainers.image.title=usher org.opencontainers.image.version=$VERSION
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/usher /usr/local/bin/
USER 65532:65532
# The default, loopback, would be out of reach in a container.
ENV USHER_LISTEN=:8080
EXPOSE 8080
HEALTHCHECK --interval=5s --timeout=10s --start-period=5m CMD ["/usr/local/bin/usher", "ready"]
ENTRYPOINT ["/usr/local/bin/usher"]
