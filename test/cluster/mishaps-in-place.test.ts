import { testMishaps } from './support/mishap-tests.ts';

testMishaps(true);
