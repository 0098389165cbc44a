# Built from the root of the checkout: docker build -f compose/Dockerfile .

FROM python:3.11-slim AS build
WORKDIR /source
COPY . .
# The lock only chooses versions here, so the development tools stay out.
RUN sed -n 's/ *\\$//; /^[a-z]/p' requirements.lock > /tmp/constraints.txt \
    && python -m venv /opt/tidegate \
    && /opt/tidegate/bin/pip install --no-cache-dir --constraint /tmp/constraints.txt .

FROM python:3.11-slim AS tidegate
# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --create-home tidegate && install -d -o 10001 /private /secrets
COPY --from=build /opt/tidegate /opt/tidegate
ENV PATH=/opt/tidegate/bin:$PATH PYTHONUNBUFFERED=1
USER 10001
WORKDIR /home/tidegate
CMD ["tidegate", "--help"]

FROM tidegate AS tests
COPY --chown=10001 . .
USER 0
RUN pip install --no-cache-dir --require-hashes --no-deps -r requirements.lock
USER 10001

# Last, so that a build with no target gives the product.
FROM tidegate
