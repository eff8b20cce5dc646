/* What main.c needs of a board. */
#ifndef BOARD_H_
#define BOARD_H_

void print(const char *text);
void print_number(int number);

#endif
