# /opt/milliflow: a virtual environment on the device's own Python, which also sees TensorRT.
set(lock "${PROJECT_SOURCE_DIR}/deploy/locks/${DEVICE}.txt")
set(site /opt/milliflow/lib/python${python}/site-packages)
set(stage "${CMAKE_BINARY_DIR}/stage")

set(pip "${Python3_EXECUTABLE}" -m pip --quiet --disable-pip-version-check)
# pip holds a wheel's Requires-Python against the host's Python. The pins suit the device's.
set(pip_install ${pip} install --no-deps --no-compile --only-binary :all: --implementation cp
  --ignore-requires-python
  --python-version ${python} --platform linux_${machine} --platform manylinux2014_${machine})
foreach(minor RANGE 17 ${glibc_minor})
  list(APPEND pip_install --platform manylinux_2_${minor}_${machine})
endforeach()

set(extra_wheels "")
if(EXTRA_WHEELS)
  file(GLOB extra_wheels CONFIGURE_DEPENDS "${EXTRA_WHEELS}/*.whl")
  if(NOT extra_wheels)
    message(FATAL_ERROR "EXTRA_WHEELS is ${EXTRA_WHEELS}, which holds no .whl file.")
  endif()
endif()

# Rewritten only when its text changes, so that other options fetch other wheels.
file(CONFIGURE OUTPUT choices.txt CONTENT "@DEVICE@ @python@ @extra_wheels@\n" @ONLY)
add_custom_command(OUTPUT dependencies.stamp
  COMMAND "${CMAKE_COMMAND}" -E rm -rf "${stage}/dependencies"
  COMMAND ${pip_install} --target "${stage}/dependencies" --requirement "${lock}" ${extra_wheels}
  COMMAND "${CMAKE_COMMAND}" -E touch dependencies.stamp
  DEPENDS "${lock}" "${CMAKE_BINARY_DIR}/choices.txt" ${extra_wheels}
  COMMENT "Fetching the pinned dependencies for ${DEVICE}"
  VERBATIM)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS
  edge/*.py edge/*.js edge/*.css edge/*.html edge/*/manifest.json training/*.py calibration/*.py
  deploy/milliflow_deploy/*.py deploy/milliflow_deploy/*.sh)
add_custom_command(OUTPUT milliflow.stamp
  COMMAND "${CMAKE_COMMAND}" -E rm -rf "${stage}/milliflow"
  COMMAND ${pip} wheel --no-deps --wheel-dir "${stage}" "${PROJECT_SOURCE_DIR}"
  COMMAND ${pip_install} --target "${stage}/milliflow"
    "${stage}/milliflow-${PROJECT_VERSION}-py3-none-any.whl"
  COMMAND "${CMAKE_COMMAND}" -E touch milliflow.stamp
  DEPENDS ${sources} pyproject.toml
  COMMENT "Building milliflow"
  VERBATIM)
add_custom_target(environment ALL DEPENDS dependencies.stamp milliflow.stamp)

# pip's scripts and direct_url.json name paths on the build host. CPython loads neither ONNX
# Runtime's C library nor zstandard's second backend, and with them JetPack 7 is over 120 MB.
install(DIRECTORY "${stage}/dependencies/" "${stage}/milliflow/" DESTINATION ${site}
  REGEX "/stage/[a-z]+/bin$" EXCLUDE
  PATTERN direct_url.json EXCLUDE
  REGEX "/(libonnxruntime\\.so[.0-9]*|zstandard/_cffi[^/]*)$" EXCLUDE
  PATTERN __pycache__ EXCLUDE
  REGEX "/stage/dependencies/.*/tests$" EXCLUDE
  REGEX "\\.(a|pxd|pxi|pyi|pyx)$" EXCLUDE)

file(CONFIGURE OUTPUT pyvenv.cfg CONTENT "home = /usr/bin\ninclude-system-site-packages = true\n")
file(MAKE_DIRECTORY "${CMAKE_BINARY_DIR}/bin")
file(CREATE_LINK /usr/bin/python${python} "${CMAKE_BINARY_DIR}/bin/python" SYMBOLIC)
install(FILES "${CMAKE_BINARY_DIR}/pyvenv.cfg" DESTINATION /opt/milliflow)
install(FILES "${CMAKE_BINARY_DIR}/bin/python" DESTINATION /opt/milliflow/bin)
