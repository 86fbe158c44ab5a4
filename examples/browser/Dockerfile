# Headless Chromium, already running in each new sandbox, with its DevTools on port 9222.
ARG BASE=base
FROM $BASE
RUN apt-get update && apt-get install -y --no-install-recommends chromium-headless-shell
USER user
HEALTHCHECK CMD curl -sf http://127.0.0.1:9222/json/version
# The VM is the sandbox, so Chromium needs none of its own.
CMD ["chromium-headless-shell", "--no-sandbox", "--disable-gpu", "--remote-debugging-port=9222", "about:blank"]
