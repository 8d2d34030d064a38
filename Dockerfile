FROM python:3.11-slim AS build
WORKDIR /opt/source
ENV UV_PROJECT_ENVIRONMENT=/opt/feedmix UV_COMPILE_BYTECODE=1 UV_LINK_MODE=copy
RUN python3 -m pip install --no-cache-dir uv
# The dependencies first, so that a change to the code does not install them again.
COPY pyproject.toml uv.lock ./
RUN uv sync --frozen --no-dev --no-install-project --python python3
COPY . .
RUN uv sync --frozen --no-dev --no-editable --python python3

FROM python:3.11-slim
COPY --from=build /opt/feedmix /opt/feedmix
RUN install -d -o 10001 -g 10001 /opt/data
WORKDIR /opt/data
USER 10001:10001
# Kernels are compiled for the CPU that runs them, so they are cached in the volume, not the image.
ENV PATH=/opt/feedmix/bin:$PATH NUMBA_CACHE_DIR=/opt/data/kernels FEEDMIX_HOST=0.0.0.0 FEEDMIX_PORT=8000
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=90s CMD python3 -c "import http.client as h; c = h.HTTPConnection('127.0.0.1', $FEEDMIX_PORT); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"
ENTRYPOINT ["feedmix"]
CMD ["serve"]
