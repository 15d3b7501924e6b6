AC_INIT([tool], [1])
AM_INIT_AUTOMAKE([foreign subdir-objects])
LT_INIT
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
