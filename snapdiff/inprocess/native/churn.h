/* Totals churn: memory that is allocated and freed again between two snapshots. All of this needs the lock. */
#pragma once

#include "samples.h"

/* Count a sample that is being freed. */
void churn_add(const Sample *sample);
void churn_clear(void);
/* Start anew without touching the table, which may be half changed. */
void churn_abandon(void);
