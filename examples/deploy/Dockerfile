# Untested. Build it from the top of the repository.
FROM python:3.11-slim
COPY pyproject.toml README.md /source/
COPY abplatform /source/abplatform
COPY dashboards /source/dashboards
COPY examples /source/examples
COPY experiments /source/experiments
COPY migrations /source/migrations
RUN pip install --no-cache-dir /source && useradd --create-home abplatform
USER abplatform
WORKDIR /home/abplatform
EXPOSE 8000
ENTRYPOINT ["abplatform"]
CMD ["serve", "--host", "0.0.0.0", "--workers", "2"]
