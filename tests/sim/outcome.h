/* Judges how requests end, against what the scenario allows and what covey.h promises. */
#ifndef TESTS_SIM_OUTCOME_H
#define TESTS_SIM_OUTCOME_H

#include "sim/program.h"

/* `in` and `out` are a collective's buffers; a message has only `out`. */
void sim_judge_call(sim_process *process, sim_call *call, const cv_error *error, const uint8_t *in,
                    const uint8_t *out, const covey_envelope *envelope);

void sim_judge_formation(sim_process *process, const cv_error *error);
void sim_judge_leave(sim_process *process, const cv_error *error);

/* After the run: messages came in order, at most once, and as their senders were told. */
void sim_check_deliveries(sim_world *world);

#endif
