import { constants, setPriority } from 'node:os';

// For tests that no delay can fail, so that they take no time from those that watch a clock.
setPriority(constants.priority.PRIORITY_BELOW_NORMAL);
