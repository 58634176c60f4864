import { testHandoverWithStandIns } from './support/handover-tests.ts';

testHandoverWithStandIns(false);
