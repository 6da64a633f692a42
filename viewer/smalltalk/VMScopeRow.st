VMScopeRow comment: 'I am one row of a VMScopeTable. For an inspector I fill in ''next'', the level below me; ''listing'', all the instructions of my code; and ''senders''.'!

!VMScopeRow methodsFor: 'accessing'!
at: aSymbol
	"Answer the cell in that column, or nil if it is not known or the table has no such column."

	| cell |
	cell := cells at: (table columns indexOf: aSymbol ifAbsent: [^ nil]).
	^ (cell isKindOf: String) ifTrue: [VMScopePrimitives decode: cell] ifFalse: [cell]
!
name
	^ (self at: #name) ifNil: [(self at: #text) ifNil: ['']]
!
percent
	^ (self at: #'self_percent') ifNil: [0.0]
!
totalPercent
	"Answer the share of the time spent here or in what was called from here."

	^ (self at: #'total_percent') ifNil: [self percent]
!
samples
	^ (self at: #self) ifNil: [0]
!
key
	"Answer the query that opens me, or nil."

	^ self at: #key
!
open
	"Answer the next view down, or nil."

	^ self key isNil ifTrue: [nil] ifFalse: [self open: 'open']
!
open: how
	"how is 'callers', 'callees', 'source', 'instructions', 'mixed' or 'histogram', and may have filters after a question mark. Those of my table go along."

	| found |
	found := VMScopePrimitives
		rowQuery: table profile handle rows: (table partsWith: {cells}) row: 0 how: (VMScopePrimitives encode: how).
	^ table profile view: found last first first
!
isMethod
	^ (self name findString: '>>' startingAt: 1) > 0
!
cells
	^ cells
!
printOn: aStream
	"A row of a ranking or a listing takes one line, as an inspector or an explorer needs."

	| texts |
	(table columns includes: #'self_percent') ifFalse: [^ self printRecordOn: aStream].
	texts := VMScopePrimitives render: (table partsWith: {cells}) options: 'layout=cells'.
	(self at: #self) notNil ifTrue:
		[aStream nextPutAll: (VMScopeReport decimal: self percent places: 1); nextPutAll: '% '].
	(self at: #kind) = 'instruction' ifTrue: [self print: #offset from: texts between: #('+' ' ') on: aStream].
	self print: #name from: texts between: #('' '') on: aStream.
	self print: #text from: texts between: #('' '') on: aStream.
	self print: #source from: texts between: #(' "' '"') on: aStream.
	self samples > 0 ifTrue:
		[aStream nextPutAll: ' ('; print: self samples; nextPutAll: (self samples = 1 ifTrue: [' sample)'] ifFalse: [' samples)'])]
! !

!VMScopeRow methodsFor: 'private'!
unfold
	"Machine code opens into its regions, and a region into its instructions."

	| whole |
	(next isNil and: [self key notNil and: [table profile notNil and: [table profile isOpen]]]) ifFalse: [^ self].
	(self at: #'callers_key') notNil ifTrue: [senders := table profile view: (self at: #'callers_key')].
	(VMScopeListing takes: self key) ifFalse: [^ next := self open].
	whole := VMScopeListing of: table profile key: self key.
	listing := whole table.
	next := (self at: #role) isNil
		ifTrue: [whole regionsFrom: (table profile view: (VMScopeTable view: 'regions' like: self key))]
		ifFalse: [whole regionAt: (self at: #offset)]
!
print: aSymbol from: texts between: marks on: aStream
	| text |
	(self at: aSymbol) isNil ifTrue: [^ self].
	text := VMScopePrimitives decode: (texts last last at: ((texts at: 2) indexOf: aSymbol asString ifAbsent: [^ self])).
	aStream nextPutAll: marks first; nextPutAll: (VMScopeSource condense: text); nextPutAll: marks last
!
printRecordOn: aStream
	VMScopeTable
		write: (VMScopePrimitives render: (table partsWith: {cells}) options: 'layout=record&title=0&notes=0')
		on: aStream
!
setTable: aTable cells: anArray
	table := aTable.
	cells := anArray
! !

