# Compile for ZIG_TARGET with the Clang in the ziglang package, which brings the system's headers.
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c "import ziglang; print(ziglang.__path__[0], end='')"
  OUTPUT_VARIABLE zig_folder ENCODING AUTO COMMAND_ERROR_IS_FATAL ANY)
find_program(zig zig PATHS "${zig_folder}" NO_DEFAULT_PATH REQUIRED)

# A stated target also keeps Zig from using the instructions of the CPU that it runs on.
set(CMAKE_C_COMPILER "${zig}" cc -target ${ZIG_TARGET})
set(CMAKE_RC_COMPILER "${zig}") # CMake wants one, though we have no resources
set(CMAKE_C_ARCHIVE_CREATE "\"${zig}\" ar rcs <TARGET> <OBJECTS>")
set(CMAKE_C_ARCHIVE_FINISH "")
