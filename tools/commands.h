/* The commands. Each takes its own name as argv[0], and returns the exit status. */
#ifndef TOOLS_COMMANDS_H
#define TOOLS_COMMANDS_H

int cmd_run(int argc, char **argv);
int cmd_bench(int argc, char **argv);
int cmd_seed(int argc, char **argv);
int cmd_status(int argc, char **argv);
int cmd_doctor(int argc, char **argv);
int cmd_devices(int argc, char **argv);
int cmd_key(int argc, char **argv);
int cmd_ca(int argc, char **argv);
int cmd_settings(int argc, char **argv);
int cmd_help(int argc, char **argv);

#endif
