// Two turns through the Responses API, the first with a tool call. Prints the answers.
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const [baseURL, apiKey, way] = process.argv.slice(2);
const model = createOpenAI({ baseURL, apiKey }).responses("any");
const weather = tool({ inputSchema: z.object({ city: z.string() }), execute: async ({ city }) => `Sun in ${city}` });
const messages = [];

for (const content of ["Is it dry where I live?", "Thanks."]) {
  messages.push({ role: "user", content });
  const request = { model, messages, tools: { weather }, stopWhen: stepCountIs(3), maxRetries: 0 };
  const result = await (way === "stream" ? streamText : generateText)(request);
  console.log(await result.text);
  messages.push(...(await result.responseMessages));
}
