FROM python:3.12-slim

WORKDIR /src
COPY . .
RUN pip install --no-cache-dir --constraint constraints.txt . \
    && useradd --create-home --uid 10001 granulo \
    && install -d -o granulo /home/granulo/.cache

USER granulo
WORKDIR /home/granulo
# The kernels are compiled on first use, for the machine that runs them. A volume keeps them.
ENV NUMBA_CACHE_DIR=/home/granulo/.cache
ENTRYPOINT ["granulo"]
CMD ["worker"]
