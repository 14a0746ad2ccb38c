# One image for every Airflow and Dask service of docker-compose.yaml.
FROM python:3.11-slim

COPY requirements.txt /source/
RUN pip install --no-cache-dir --no-deps --requirement /source/requirements.txt
COPY . /source
RUN pip install --no-cache-dir --no-deps /source && rm -r /source && mkdir --mode=1777 /state

# The services run under the workspace owner's id, which has no name or home in the image.
ENV USER=tallyflow HOME=/tmp
USER 1000
WORKDIR /workspace
