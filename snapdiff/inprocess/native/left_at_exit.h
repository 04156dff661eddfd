#pragma once

/* Note the time. Call this when `snapshots_taken` has gone up. */
void left_at_exit_next_interval(void);
