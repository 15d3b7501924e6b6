# What fuzzgen adds to a base image. The layers go from general to particular, so that tasks share them.
ARG BASE
FROM $BASE
USER root

# `add PACKAGE...` uses the network only if one of them is missing.
SHELL ["/bin/sh", "-efc", "add() { dpkg -s \"$@\" >/dev/null 2>&1 || { apt-get update; DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends -- \"$@\"; apt-get clean; }; }; eval \"$0\""]

RUN command -v apt-get || { echo "the image must be based on Debian or Ubuntu"; exit 1; }; \
    add python3 python3-hypothesis strace faketime ccache bash binutils ca-certificates; \
    /usr/bin/python3 -c 'import sys; sys.version_info >= (3, 10) or sys.exit("the image needs Python 3.10 or later")'; \
    install -d -m 1777 /scratch

# Words of the form PROGRAM=PACKAGE: the package is added unless the base has the program from somewhere.
ARG COMPILERS
RUN for pair in $COMPILERS; do command -v "${pair%=*}" || lacking="$lacking ${pair#*=}"; done; \
    [ -z "$lacking" ] || add $lacking

ARG PACKAGES
RUN [ -z "$PACKAGES" ] || add $PACKAGES
