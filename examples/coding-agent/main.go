// Command coding-agent works on a task in a paired folder, with a Claude model
// through Anthropic's SDK. It has been tested only against a local mock of that API.
//
//	export TOWLINE_PAIRING=… ANTHROPIC_API_KEY=…
//	go run ./coding-agent "Make the tests pass"
//
// ANTHROPIC_BASE_URL and ANTHROPIC_MODEL are optional.
package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"log"
	"os"
	"os/signal"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"

	"github.com/towline-dev/towline/agentlink"
	"github.com/towline-dev/towline/agentlink/tools"
)

const (
	system = "You are a coding agent working in the user's project. Look before you change anything, " +
		"check your work by running it, and end with a short account of what you did."
	maxTurns = 100
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: coding-agent TASK")
	}
	if err := run(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(task string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	connecting, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	client, err := agentlink.Connect(connecting, os.Getenv("TOWLINE_PAIRING"))
	if err != nil {
		return err
	}
	defer client.Close()

	conversation := "agent-" + rand.Text()[:10]
	log.Printf("The owner can take all of this back with: towline undo --task %s", conversation)
	return converse(agentlink.WithTask(ctx, conversation), tools.Set{Client: client, Conversation: conversation}, task)
}

func converse(ctx context.Context, set tools.Set, task string) error {
	model := anthropic.NewClient()
	request := anthropic.MessageNewParams{
		Model:     cmp.Or(anthropic.Model(os.Getenv("ANTHROPIC_MODEL")), anthropic.ModelClaudeSonnet5_5),
		MaxTokens: 16_000,
		System:    []anthropic.TextBlockParam{{Text: system}},
		Messages:  []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock(task))},
	}
	for _, tool := range tools.List() {
		request.Tools = append(request.Tools, anthropic.ToolUnionParam{OfTool: &anthropic.ToolParam{
			Name:        tool.Name,
			Description: anthropic.String(tool.Description),
			InputSchema: anthropic.ToolInputSchemaParam{
				Properties: tool.Schema.Properties,
				Required:   tool.Schema.Required,
			},
		}})
	}

	for range maxTurns {
		reply, err := model.Messages.New(ctx, request)
		if err != nil {
			return err
		}
		if reply.StopReason == anthropic.StopReasonMaxTokens {
			return fmt.Errorf("the model's reply was cut at %d tokens", request.MaxTokens)
		}
		var results []anthropic.ContentBlockParamUnion
		for _, block := range reply.Content {
			switch block := block.AsAny().(type) {
			case anthropic.TextBlock:
				fmt.Println(block.Text)
			case anthropic.ToolUseBlock:
				log.Printf("%s %.120s", block.Name, block.Input)
				result := set.Call(ctx, tools.Call{ID: block.ID, Name: block.Name, Input: block.Input})
				results = append(results, resultBlock(block.ID, result))
			}
		}
		if results == nil {
			return nil
		}
		request.Messages = append(request.Messages, reply.ToParam(), anthropic.NewUserMessage(results...))
	}
	return fmt.Errorf("the task is unfinished after %d turns", maxTurns)
}

func resultBlock(id string, result tools.Result) anthropic.ContentBlockParamUnion {
	block := anthropic.NewToolResultBlock(id, result.Text, result.IsError)
	if result.Image != nil {
		image := anthropic.NewImageBlockBase64(result.MediaType, base64.StdEncoding.EncodeToString(result.Image))
		content := anthropic.ToolResultBlockParamContentUnion{OfImage: image.OfImage}
		block.OfToolResult.Content = append(block.OfToolResult.Content, content)
	}
	return block
}
