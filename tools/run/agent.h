/*
 * What ssh starts on a host. It answers one survey or runs one rank, as the tunnel on its standard
 * input and output says. It kills the rank and all that it started when the tunnel ends or goes
 * silent.
 */
#ifndef TOOLS_RUN_AGENT_H
#define TOOLS_RUN_AGENT_H

_Noreturn void agent_run(void);

#endif
