FROM python:3.12-slim

WORKDIR /src
COPY . .
# The kernels are compiled here, for any CPU of this architecture, so a start compiles nothing.
ENV NUMBA_CACHE_DIR=/var/cache/granulo NUMBA_CPU_NAME=generic
RUN pip install --no-cache-dir --constraint constraints.txt . \
    && useradd --create-home --uid 10001 granulo \
    && granulo compile

USER 10001
WORKDIR /home/granulo
ENTRYPOINT ["granulo"]
CMD ["worker"]
