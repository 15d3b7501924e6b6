CFLAGS = -std=c99 -O2 -Wall -Wextra

tally: tally.c
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ tally.c

clean:
	rm -f tally

.PHONY: clean
