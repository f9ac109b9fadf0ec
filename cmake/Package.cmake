# The files around the environment, and the Debian package that holds it all.
set(CMAKE_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(debian "${PROJECT_SOURCE_DIR}/deploy/debian")

install(PROGRAMS "${debian}/milliflow" DESTINATION /usr/bin)
install(FILES "${debian}/config.toml" DESTINATION /etc/milliflow)
install(DIRECTORY DESTINATION /etc/milliflow/instances)
install(DIRECTORY deploy/systemd/ DESTINATION /usr/lib/systemd/system)
install(DIRECTORY deploy/udev/ DESTINATION /usr/lib/udev/rules.d)
install(FILES LICENSE DESTINATION /usr/share/doc/milliflow RENAME copyright)
install(DIRECTORY docs/ DESTINATION /usr/share/doc/milliflow FILES_MATCHING PATTERN "*.md")

set(CPACK_GENERATOR DEB)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_SET_DESTDIR ON)
set(CPACK_INSTALL_PREFIX /)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS ${CMAKE_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS})
set(CPACK_PACKAGE_CONTACT "The milliflow developers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "camera-free motion sensing from mmWave radar")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
  "Scene flow, body parts and activity, as a command and a service. Built for ${DEVICE}.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE ${architecture})
set(CPACK_DEBIAN_PACKAGE_DEPENDS
  "python${python}, libc6 (>= 2.${glibc_minor}), libstdc++6, zlib1g, passwd, init-system-helpers")
string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS ", ca-certificates")  # For MQTT over TLS.
# Not Depends: with `engine = "onnxruntime"` a device needs none of NVIDIA's libraries.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "${recommends}")
set(CPACK_DEBIAN_COMPRESSION_TYPE zstd)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA
  "${debian}/conffiles" "${debian}/postinst" "${debian}/prerm" "${debian}/postrm")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)

# For the checks, which read the package itself and not what went into it.
set(package "${CMAKE_BINARY_DIR}/milliflow_${PROJECT_VERSION}_${architecture}.deb")
add_custom_target(unpacked
  COMMAND "${CMAKE_COMMAND}" -E rm -rf unpacked
  COMMAND dpkg-deb --raw-extract "${package}" unpacked
  VERBATIM)
