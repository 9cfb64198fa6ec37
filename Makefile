SHELL := bash
.PHONY: demo test setup clean

# Passed on as it was typed, whatever characters its name has.
override INPUT := $(value INPUT)
override TOPIC := $(value TOPIC)
export INPUT TOPIC

demo: setup
	@. scripts/env.sh && python scripts/demo.py "$${INPUT:-resource/sample.mp4}" "$${TOPIC:-}"

test:
	@scripts/setup.sh test train synth
	@scripts/test.sh

setup:
	@scripts/setup.sh

clean:
	rm -rf .venv out
