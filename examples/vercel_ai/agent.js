// A Vercel AI SDK agent whose spans go through the gateway. ../README.md says how to run it.
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { BatchSpanProcessor, NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import { generateText, stepCountIs, tool } from "ai";
import { MockLanguageModelV3 } from "ai/test";
import { z } from "zod";

// The exporter sends to OTEL_EXPORTER_OTLP_ENDPOINT. Nothing else here is about attribution.
const provider = new NodeTracerProvider({
  spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())],
});
provider.register();

const getOrder = tool({
  description: "Look up an order by its id.",
  inputSchema: z.object({ id: z.string() }),
  execute: async ({ id }) => {
    if (id === "B42") throw new Error("the order database timed out");
    return { id, state: "shipped" };
  },
});

// Asks for the order until it has it, then answers. Use your own model here.
const model = new MockLanguageModelV3({
  doGenerate: async ({ prompt }) => {
    const [id] = prompt[0].content[0].text.match(/[A-Z]\d+/);
    const order = prompt.at(-1).content[0].output?.value;
    const call = { toolCallId: `call-${prompt.length}`, toolName: "get_order" };
    return {
      content: order?.state
        ? [{ type: "text", text: `Order ${id} has ${order.state}.` }]
        : [{ type: "tool-call", ...call, input: JSON.stringify({ id }) }],
      finishReason: { unified: order?.state ? "stop" : "tool-calls" },
      usage: { inputTokens: { total: 40 * prompt.length }, outputTokens: { total: 12 } },
      warnings: [],
    };
  },
});

for (const prompt of ["Where is order A17?", "Where is order B42?"]) {
  const { text } = await generateText({
    model,
    prompt,
    tools: { get_order: getOrder },
    stopWhen: stepCountIs(6),
    experimental_telemetry: { isEnabled: true, functionId: "support" },
  });
  console.log(`${prompt} ${text || "(no answer)"}`);
}
await provider.shutdown();
