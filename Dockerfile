FROM debian:13-slim AS build
COPY . /src
RUN /src/scripts/package

FROM debian:13-slim
RUN --mount=from=build,source=/src/build,target=/build \
    apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates /build/cellsync_*.deb \
    && rm -rf /var/lib/apt/lists/*
ENV CELLSYNC_CONFIG=/etc/cellsync/cellsync.toml
USER 65534:65534
EXPOSE 8080 9464
ENTRYPOINT ["cellsync"]
CMD ["run"]
