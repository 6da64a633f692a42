"Opens the window in place of Scratch's, and runs the world. The window's stepping, which goes on while a question is open, keeps the file 'state' up to date: where things are on the screen and what they show."
| browser screen state last file widgets pane |
Smalltalk fullScreenMode: true.
(Delay forMilliseconds: 300) wait.
World restoreDisplay.
World submorphs do: [:each | each delete].
World color: Color white.
World doOneCycle.
browser := VMScope browse.
screen := browser instVarNamed: 'screen'.
World doOneCycle.
screen setProperty: #cycle toValue:
	[state := String streamContents:
		[:stream |
		widgets := OrderedCollection new.
		(browser instVarNamed: 'panes') do:
			[:each | (each isKindOf: VMScopeButton) ifTrue: [widgets add: {each label. each. ''}]].
		#('listPane' 'regionPane' 'listingPane' 'histogramPane') do:
			[:name |
			pane := browser instVarNamed: name.
			widgets add: {name. pane. pane table isNil ifTrue: [''] ifFalse: [pane table printString]}].
		pane := browser instVarNamed: 'statusPane'.
		widgets add: {'status'. pane. pane paragraphs printString}.
		World submorphs do: [:each | (each isKindOf: FillInTheBlankMorph) ifTrue: [widgets add: {'question'. pane. ''}]].
		widgets do:
			[:each |
			pane := (each at: 2) bounds translateBy: screen position.
			stream nextPutAll: '@@'; nextPutAll: each first; cr.
			{pane left. pane top. pane right. pane bottom} do: [:edge | stream print: edge; space].
			stream cr; nextPutAll: each last; cr]].
	state = last ifFalse:
		[file := FileStream fileNamed: (Smalltalk getSystemAttribute: 4) , '.new'.
		file nextPutAll: state; close.
		FileDirectory default deleteFileNamed: (Smalltalk getSystemAttribute: 4) , '.state'.
		FileDirectory default rename: (Smalltalk getSystemAttribute: 4) , '.new' toBe: (Smalltalk getSystemAttribute: 4) , '.state'.
		last := state]].
VMScopeOldSqueak compile: 'step (self valueOfProperty: #cycle) value'; compile: 'stepTime ^ 30'.
screen startStepping.
[true] whileTrue: [World doOneCycle]
