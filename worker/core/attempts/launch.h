/* A launch is one attempt handed to a lane of an executor. This module begins and ends launches. */
#pragma once

struct attempt;
struct lane;
struct pipeline;

/*
 * Takes a ready attempt out of its list, and sends it to the lane's executor. Each input must be
 * resident, or be made by an earlier launch of that lane.
 */
void launch_issue(struct pipeline *pipeline, struct lane *lane, struct attempt *attempt);

/*
 * Ends the lane's oldest launch. Returns its attempt, which is in no list, so the caller must end
 * it or have it run again. Returns NULL if the launch had been taken back.
 */
struct attempt *launch_end_oldest(struct pipeline *pipeline, struct lane *lane);
