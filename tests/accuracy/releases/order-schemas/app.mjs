// Checks each order against a schema that is built for it, and removes the schema afterwards.
import v8 from 'node:v8';
import Ajv from 'ajv';

const ajv = new Ajv();

function check(order) {
  const schema = { type: 'object', properties: { quantity: { type: 'integer', maximum: order.stock } } };
  const isValid = ajv.compile(schema)(order);
  ajv.removeSchema(schema);
  return isValid;
}

let number = 0;
for (let n = 0; n < 4; n++) {
  for (let i = 0; i < 200; i++) check({ quantity: 2, stock: ++number });
  await new Promise((resolve) => setTimeout(resolve, 50));
  globalThis.gc?.();
  v8.writeHeapSnapshot(`${process.argv[2]}/${n}.heapsnapshot`);
}
