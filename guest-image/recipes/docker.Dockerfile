# dockerd, with Compose. Its containers and build steps trust the gateway's CA.
ARG BASE=base
FROM $BASE
RUN apt-get update && \
    DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        docker.io docker-compose iptables \
        $(apt-cache --names-only search '^docker-(cli|buildx)$' | cut -d ' ' -f 1) && \
    rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb && \
    usermod --append --groups docker user
COPY --chmod=755 <<'END' /usr/local/sbin/runc
@include runc.py
END
HEALTHCHECK CMD docker version >/dev/null
CMD ["dockerd", "--log-level", "warn"]
