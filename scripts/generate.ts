import { writeFileSync } from 'node:fs';
import { GENERATED } from './generated.ts';

for (const [path, make] of Object.entries(GENERATED)) writeFileSync(path, make());
