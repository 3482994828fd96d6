// Runs a 70 s command through the official MCP client, which gives up on any call after 60 s, and prints
// what each call returned.
//
//   node mcp-long-command.js COMMAND ARG...
import { Client } from '@modelcontextprotocol/sdk/client/index.js'
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js'

const [command, ...args] = process.argv.slice(2)
const client = new Client({ name: 'test', version: '1' })
await client.connect(new StdioClientTransport({ command, args, env: { ...process.env } }))

async function call(name, args) {
  const { content } = await client.callTool({ name, arguments: args })
  console.log(`${name}: ${content[0].text}`)
  return content[0].text.match(/goes on.*process "(.+?)"/)?.[1]
}

let going = await call('shell_exec', { cmd: 'echo began; sleep 70; echo built > out; echo finished' })
while (going) {
  going = await call('process_read', { process: going })
}
await client.close()
