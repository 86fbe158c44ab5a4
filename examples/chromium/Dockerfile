# Headless Chromium, already listening for its DevTools protocol in each new sandbox.
ARG BASE=base
FROM $BASE
RUN apt-get update && \
    DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        chromium-headless-shell fonts-dejavu-core libnss3-tools && \
    rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb
COPY --chmod=755 browser /usr/local/bin/
USER user
HEALTHCHECK CMD curl -sf http://127.0.0.1:9222/json/version
CMD ["browser"]
