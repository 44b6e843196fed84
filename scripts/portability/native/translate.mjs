// Translates WGSL to Metal with naga: `node translate.mjs NAGA JOB RESULTS`. It is a worker of
// `common.compile_in_workers`, and writes each translation beside its source, as NAME.metal.
import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

const [naga, job, results] = process.argv.slice(2);
const { translate, NagaError } = await import(pathToFileURL(naga));
const report = (verdict) => appendFileSync(results, JSON.stringify(verdict) + "\n");

report({});
for (const path of JSON.parse(readFileSync(job, "utf8"))) {
    try {
        const source = readFileSync(path, "utf8");
        const metal = translate({ from: "wgsl", to: "msl", source, options: { langVersion: [3, 0] } });
        writeFileSync(path.replace(/\.wgsl$/, ".metal"), metal);
        report({ error: "" });
    } catch (error) {
        if (!(error instanceof NagaError)) throw error;
        report({ error: error.formatted });
    }
}
