"""Works out facts about a parsed module: op counts, costs, data flow and sizes."""
