# cmake -DFROM=FILE -DTO=FILE -P embed.cmake: makes the text of the kernels a C string.
file(READ ${FROM} text HEX)
string(REGEX REPLACE "(..)" "0x\\1," text "${text}")
file(WRITE ${TO} "const char cv_cuda_ptx[] = {${text}0};\n")
