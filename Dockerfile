FROM python:3.15-slim
COPY . /source
RUN pip install --no-cache-dir --constraint /source/constraints.txt /source \
    && rm -r /source \
    && useradd --create-home learner
USER learner
# Compile now, so that a new container is ready at once.
RUN python -c "from stream_learner_workers.warm_up import warm_up; warm_up()"
EXPOSE 8000
ENTRYPOINT ["stream-learner"]
CMD ["--help"]
