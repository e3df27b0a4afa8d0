FROM mambaorg/micromamba:2 AS micromamba

FROM python:3.12-slim-bookworm
# Old environments hold packages that have no wheel, and torch.compile needs a C++ compiler.
RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap build-essential git libgomp1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 10001 bisector \
    && install -d -o bisector -m 700 /data
# It provides Python 3.6 and 3.7, which uv cannot download.
COPY --from=micromamba /bin/micromamba /usr/local/bin/
COPY . /src
RUN pip install --no-cache-dir -c /src/constraints.txt /src && rm -r /src

USER bisector
ENV BISECTOR_HOME=/data
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["bisector"]
CMD ["serve", "--host", "0.0.0.0"]
