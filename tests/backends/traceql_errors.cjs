// Reads a JSON list of TraceQL queries, and prints those that Grafana's parser rejects.
const { parser } = require("@grafana/lezer-traceql");

const strict = parser.configure({ strict: true });
const isRejected = (query) => {
  try {
    strict.parse(query);
    return false;
  } catch {
    return true;
  }
};
const queries = JSON.parse(require("node:fs").readFileSync(0, "utf8"));
console.log(JSON.stringify(queries.filter(isRejected)));
