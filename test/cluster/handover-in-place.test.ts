import { testHandoverWithStandIns } from './support/handover-tests.ts';

testHandoverWithStandIns(true);
