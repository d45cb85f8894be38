/* Answers the requests for room that room_request() has queued. */
#pragma once

struct pipeline;

/*
 * Looks at each request once, oldest first, and grants it, refuses it or leaves it waiting. Call it
 * only at the end of a turn. A refusal may free the replica that made the request.
 */
void requests_serve(struct pipeline *pipeline);
