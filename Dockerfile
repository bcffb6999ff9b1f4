FROM python:3.11-slim

COPY requirements.txt /source/
RUN pip install --no-cache-dir -r /source/requirements.txt
COPY . /source/
RUN pip install --no-cache-dir --no-deps /source \
    && rm -r /source \
    && useradd --system --uid 10001 hooklane \
    && install -d -o hooklane -m 700 /data

USER hooklane
WORKDIR /data
ENV DATA_DIR=/data PYTHONUNBUFFERED=1
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["hooklane"]
CMD ["serve", "--host", "0.0.0.0"]
