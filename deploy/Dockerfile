# Not slim: on a GPU, Triton needs its C compiler. torch's wheels bring CUDA with them.
FROM python:3.11

COPY requirements.txt /source/
RUN pip install --no-cache-dir --requirement /source/requirements.txt boto3
COPY . /source
RUN pip install --no-cache-dir --no-deps /source \
    && useradd --create-home whichreal \
    && install --directory --owner whichreal --mode 700 /data

USER whichreal
ENV WHICHREAL_HOME=/data HF_HOME=/data/models TORCH_HOME=/data/models
ENTRYPOINT ["whichreal"]
