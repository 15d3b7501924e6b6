lib_LTLIBRARIES = libgrade.la
libgrade_la_SOURCES = lib/grade.c
bin_PROGRAMS = tool
tool_SOURCES = main.c
tool_LDADD = libgrade.la
