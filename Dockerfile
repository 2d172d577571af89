# Serves one model on one GPU architecture. Building it needs no GPU, and running it no compiler.
#
#   docker build -t wick --build-arg ARCH=sm_86 --build-arg MODEL=Qwen/Qwen2.5-7B-Instruct .
#   docker run --gpus all -p 127.0.0.1:3000:3000 -v models:/models wick

FROM debian:12 AS build
COPY . /wick
WORKDIR /wick
RUN scripts/wick --version \
  && apt-get install -y --no-install-recommends dpkg-dev file python3-venv \
  && cmake --build --preset release \
  && cpack --config build/release/CPackConfig.cmake -G DEB -B /packages

# Kernels from CUDA 12's compiler run under the drivers for 12 and for 13.
RUN python3 -m venv /cuda \
  && /cuda/bin/pip install --no-cache-dir nvidia-cublas-cu12 nvidia-cuda-nvrtc-cu12 \
  && cp -L /cuda/lib/python3*/site-packages/nvidia/cublas/lib/libcublasLt.so.12 /packages/

ARG ARCH=sm_86
ARG MODEL=Qwen/Qwen2.5-7B-Instruct
RUN VIRTUAL_ENV=/cuda WICK_CACHE_DIR=/kernels \
  build/release/bin/wick precompile --arch "$ARCH" -m "$MODEL" \
  && chmod -R a+rX /kernels

FROM debian:12-slim
COPY --from=build /packages/*.deb /tmp/
RUN apt-get update \
  && apt-get install -y --no-install-recommends ca-certificates libavformat59 /tmp/*.deb \
  && rm -rf /tmp/*.deb /var/lib/apt/lists/* \
  && install -d -o nobody /models
COPY --from=build /packages/libcublasLt.so.12 /opt/wick/lib/
COPY --from=build /kernels /opt/wick/kernels

ARG MODEL=Qwen/Qwen2.5-7B-Instruct
ENV MODEL_ID=$MODEL HF_HOME=/models NVIDIA_DRIVER_CAPABILITIES=compute,utility \
  WICK_CACHE_DIR=/opt/wick/kernels WICK_CUDA_LIBRARY_PATH=/opt/wick/lib
USER nobody
EXPOSE 3000
ENTRYPOINT ["wick"]
CMD ["serve", "--host", "0.0.0.0", "--device", "cuda"]
