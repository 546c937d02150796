# From the checkout's root: docker build --file deploy/Dockerfile --tag flowweir .
FROM python:3.12.11-slim-bookworm AS base

FROM base AS build
COPY . /src
RUN python -m venv /opt/flowweir && /opt/flowweir/bin/pip install --no-cache-dir /src

FROM base
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /var/lib/flowweir flowweir \
    && install --directory --owner flowweir --group flowweir --mode 700 /var/lib/flowweir
COPY --from=build /opt/flowweir /opt/flowweir
# Numba must be able to write its compiled kernels, and the package's own folder is read-only.
ENV PATH=/opt/flowweir/bin:$PATH NUMBA_CACHE_DIR=/var/lib/flowweir/numba
USER 10001:10001
WORKDIR /var/lib/flowweir
VOLUME /var/lib/flowweir
EXPOSE 9471
ENTRYPOINT ["flowweir"]
CMD ["--help"]
