/**
 * `{ ...base, ...fields }`, for what each turn does. In Node 20 a spread that is added to gives its object a shape of
 * its own, and all code that reads such objects falls off V8's fast path.
 */
export function updated<Value extends object>(base: Value, fields: Partial<NoInfer<Value>>): Value {
  return Object.assign({}, base, fields);
}
