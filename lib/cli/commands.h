/* SPDX-License-Identifier: MIT */
/*
 * Each command gets the words from its own name on, and returns the exit status. Or it exits
 * through err(3), whose messages then begin with "pagegc COMMAND: ".
 */
#pragma once

enum { EXIT_USAGE = 2 };

/* Becomes that program, or exits as a shell would. */
_Noreturn void execute(char **command);

int check_barrier_command(int argc, char **argv);
int collect_command(int argc, char **argv);
int compare_command(int argc, char **argv);
int doctor_command(int argc, char **argv);
int dump_command(int argc, char **argv);
int histo_command(int argc, char **argv);
int path_command(int argc, char **argv);
int profile_command(int argc, char **argv);
int run_command(int argc, char **argv);
int stat_command(int argc, char **argv);
