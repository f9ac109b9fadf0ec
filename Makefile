PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
DEVICE ?= jetpack6
# The commit of 0.2.0, from whose package an upgrade is tested.
PREVIOUS := f001965

.PHONY: demo test reference lint package test-package test-system test-arm64 test-pythons test-oldest test-gpu test-home-assistant soak lock

demo: $(VENV)/runtime.stamp
	$(BIN)/milliflow demo

test: $(VENV)/dev.stamp
	tests/edge/engines/install_nvidia.sh $(BIN)/python
	$(BIN)/pytest --numprocesses 2

# Rewrite tests/reference after a deliberate change of results, and print what changed.
reference: $(VENV)/dev.stamp
	$(BIN)/python -m tests.reference.replay

lint: $(VENV)/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A Debian package in build/, for DEVICE: jetpack6, jetpack7 or amd64. It needs CMake.
package:
	cmake -S . -B build -DDEVICE=$(DEVICE)
	cmake --build build --target package

# Build and check all three packages. It needs dpkg and systemd.
test-package: package package-jetpack7 package-amd64
	for folder in build build/jetpack7 build/amd64; do \
		ctest --test-dir $$folder --output-on-failure || exit; done

# Boot an image under systemd and break it, and upgrade from the last release. It needs root on
# Debian 12, user namespaces, cgroup2 and the git history. It works only inside a temporary folder,
# and namespaces and a cgroup of its own.
test-system: $(VENV)/dev.stamp package-amd64 build/$(PREVIOUS)/built
	BUILD_AMD64=build/amd64 BUILD_PREVIOUS=build/$(PREVIOUS)/build $(BIN)/pytest \
		tests/deploy/system/test_boot.py tests/deploy/system/test_upgrade.py

# Run the arm64 package under QEMU. It needs root on Debian 12, Linux 6.7 and micromamba.
# It too works only inside a temporary folder and namespaces of its own.
test-arm64: $(VENV)/dev.stamp package-amd64 package
	BUILD_AMD64=build/amd64 BUILD_ARM64=build $(BIN)/pytest tests/deploy/system/test_arm64.py

# Test with each JetPack's Python and pins. It needs Python 3.10 and 3.12, or micromamba.
test-pythons:
	tests/deploy/test_python.sh 3.10 jetpack6
	tests/deploy/test_python.sh 3.12 jetpack7

# Test with the oldest allowed dependencies, PyTorch included. It needs 8 GB of disk.
test-oldest: $(VENV)/dev.stamp
	tests/test_oldest.sh $(BIN)/uv

# Test the engines and training on an NVIDIA GPU. Without the tensorrt module, TensorRT-RTX takes
# its place.
test-gpu: $(VENV)/dev.stamp
	tests/edge/engines/install_nvidia.sh $(BIN)/python
	MILLIFLOW_GPU=1 $(BIN)/pytest tests/gpu

# Home Assistant needs a newer Python than ours, so it gets an environment of its own.
build/home-assistant/installed: | $(VENV)/dev.stamp
	micromamba create -y -p $(CURDIR)/$(@D) -c conda-forge python=3.14
	$(BIN)/uv pip install --python $(@D)/bin/python homeassistant==2026.12.4 paho-mqtt==2.1.0 aiohasupervisor==0.11.0
	touch $@

# Test the MQTT output and the manual's automations against a real Home Assistant, on loopback.
# It needs micromamba, Mosquitto and 800 MB of disk.
test-home-assistant: $(VENV)/dev.stamp build/home-assistant/installed
	HOME_ASSISTANT_PYTHON=build/home-assistant/bin/python $(BIN)/pytest tests/home_assistant

# Feed the service a million frames, with faults. To give the decoders damaged input, see
# benchmarks/fuzz_decoders.py.
soak: $(VENV)/runtime.stamp
	$(BIN)/python -m benchmarks.soak

# Pin the packages' dependencies, after a change to pyproject.toml. UPGRADE=1 takes newer versions.
lock: $(VENV)/dev.stamp
	deploy/locks/update.sh $(BIN)/uv $(UPGRADE:%=--upgrade)

.PHONY: package-jetpack7 package-amd64
package-jetpack7 package-amd64: package-%:
	cmake -S . -B build/$* -DDEVICE=$*
	cmake --build build/$* --target package

build/$(PREVIOUS)/built:
	mkdir -p $(@D)
	git archive $(PREVIOUS) | tar -x -C $(@D)
	$(MAKE) -C $(@D) package DEVICE=amd64
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/runtime.stamp: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/dev.stamp: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
