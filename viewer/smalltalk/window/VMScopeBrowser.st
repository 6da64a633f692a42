VMScopeBrowser comment: 'I am the window on a profile. A row of my list opens the next list, and in the end some machine code, of which I show the regions, the histogram and the instructions.

I use no widgets. My screen is one morph of the image''s dialect, on which my panes draw themselves.'!

!VMScopeBrowser class methodsFor: 'instance creation'!
openOn: aProfileOrNil
	^ self new openWindow; show: aProfileOrNil owned: false
! !

!VMScopeBrowser methodsFor: 'window'!
openWindow
	pattern := ''.
	expression := VMScopeStatistics isCog ifTrue: ['39 benchFib'] ifFalse: ['33 benchFib'].
	path := 'work.vmscope'.
	screen := VMScope dialect new.
	listPane := focus := VMScopeTablePane on: screen target: self action: #choose:.
	regionPane := VMScopeTablePane on: screen target: self action: #follow:.
	listPane omit: #('category').
	regionPane omit: #('offset' 'size' 'instruction').
	listingPane := VMScopeTablePane on: screen target: self action: #follow:.
	histogramPane := VMScopeHistogramPane on: screen target: self action: #zoomTo:.
	statusPane := VMScopeStatusPane on: screen target: nil action: nil.
	panes := OrderedCollection new.
	self addButtons: #('profile it' profileIt 'start' start 'stop' stop 'clear' clear 'open' openFile 'save' saveFile).
	self addButtons: #('back' back 'forward' forward 'all addresses' showAllAddresses).
	self addButtons: #('totals' showTotals 'methods' showMethods 'senders' showSenders 'code' showCode 'prologs' showPrologs 'find' find).
	panes addAll: {listPane. regionPane. histogramPane. listingPane. statusPane}.
	screen browser: self; openLabelled: 'VMScope' extent: 72 @ 48 * screen lineHeight.
	self layOut
!
addButtons: labelsAndActions
	1 to: labelsAndActions size by: 2 do:
		[:index |
		panes add: ((VMScopeButton on: screen target: self action: (labelsAndActions at: index + 1))
			label: (labelsAndActions at: index))]
!
layOut
	"The first nine buttons are above, and the other six are over the list."

	| extent line middle bottom upper lower |
	extent := screen size.
	line := screen lineHeight + 6.
	middle := extent x * 42 // 100.
	bottom := extent y - ((statusPane heightFor: extent x) min: extent y // 5).
	upper := bottom * 6 // 10.
	lower := bottom * 28 // 100.
	self spread: (1 to: 9) over: (0 @ 0 corner: extent x @ line).
	self spread: (10 to: 15) over: (0 @ line corner: middle @ (2 * line)).
	listPane bounds: (0 @ (2 * line) corner: middle @ upper).
	regionPane bounds: (0 @ upper corner: middle @ bottom).
	histogramPane bounds: (middle @ line corner: extent x @ lower).
	listingPane bounds: (middle @ lower corner: extent x @ bottom).
	statusPane bounds: (0 @ bottom corner: extent)
!
spread: indices over: aRectangle
	indices do:
		[:index |
		(panes at: index) bounds:
			(index - indices first * aRectangle width // indices size + aRectangle left @ aRectangle top
				corner: index - indices first + 1 * aRectangle width // indices size + aRectangle left @ aRectangle bottom)]
!
draw
	self layOut.
	panes do: [:each | each draw]
!
windowIsClosing
	self releaseProfile
! !

!VMScopeBrowser methodsFor: 'events'!
mouseDownAt: aPoint
	pressed := self paneAt: aPoint.
	pressed isNil ifTrue: [^ self].
	(pressed isKindOf: VMScopeTablePane) ifTrue: [focus := pressed].
	pressed mouseDownAt: aPoint
!
mouseMoveTo: aPoint
	pressed notNil ifTrue: [pressed mouseMoveTo: aPoint]
!
mouseUpAt: aPoint
	| pane |
	pane := pressed.
	pressed := nil.
	pane notNil ifTrue: [pane mouseUpAt: aPoint]
!
wheelAt: aPoint isUp: aBoolean
	((self paneAt: aPoint) ifNil: [focus]) scrollBy: (aBoolean ifTrue: [-3] ifFalse: [3])
!
keyValue: anInteger withControl: aBoolean
	"An old VM turns the wheel into arrows with the control key."

	| key |
	key := #(up down pageUp pageDown return) at: (#(30 31 11 12 13) indexOf: anInteger ifAbsent: [^ self]).
	(aBoolean and: [anInteger >= 30])
		ifTrue: [focus scrollBy: (key == #up ifTrue: [-3] ifFalse: [3])]
		ifFalse: [focus key: key]
!
paneAt: aPoint
	^ panes detect: [:each | each bounds containsPoint: aPoint] ifNone: [nil]
! !

!VMScopeBrowser methodsFor: 'sampling'!
profileIt
	| answer block |
	answer := self ask: 'The expression to profile' initialAnswer: expression.
	answer isEmpty ifTrue: [^ self].
	expression := answer.
	block := VMScope dialect evaluate: '[' , expression , (String with: VMScope dialect lineEnd) , ']'.
	(block respondsTo: #valueWithArguments:)
		ifTrue: [self show: (VMScope spyOn: block) owned: true]
		ifFalse: [self say: 'That does not compile: ' , expression]
!
start
	self try: [VMScope start.  self say: 'Sampling. Press stop to see the samples.']
!
stop
	self try: [VMScope stop.  self show: VMScope profile owned: true]
!
clear
	self try: [VMScope clear.  self show: nil owned: false]
!
openFile
	(self askForPath: 'The profile to open') ifTrue: [self try: [self show: (VMScope open: path) owned: true]]
!
saveFile
	(self hasProfile and: [self askForPath: 'Where to save the profile'])
		ifTrue: [self try: [profile save: path.  self say: 'Saved ' , path]]
!
askForPath: aString
	| answer |
	answer := self ask: aString initialAnswer: path.
	answer isEmpty ifFalse: [path := answer].
	^ answer isEmpty not
!
ask: aString initialAnswer: default
	"Answer what the user types, without blanks around it. It is empty if they cancel."

	| answer first |
	answer := ((screen ask: aString initialAnswer: default) ifNil: ['']) asString.
	first := answer findFirst: [:each | each isSeparator not].
	^ first = 0 ifTrue: [''] ifFalse: [answer copyFrom: first to: (answer findLast: [:each | each isSeparator not])]
! !

!VMScopeBrowser methodsFor: 'moving'!
showTotals
	self goTo: (place following: 'categories')
!
showMethods
	self goTo: (place following: 'functions')
!
showSenders
	self goTo: (place following: 'inverted-tree')
!
showCode
	self goTo: (place following: 'code')
!
showPrologs
	self goTo: (place following: 'prologs')
!
showAllAddresses
	self goTo: (place following: 'histogram')
!
choose: aRow
	aRow key notNil ifTrue: [self goTo: (place choosing: aRow key)]
!
follow: aRow
	aRow key notNil ifTrue: [self goTo: (place following: aRow key)]
!
zoomTo: buckets
	buckets size = 1 ifTrue: [^ self follow: buckets first].
	self goTo: (place zoomedFrom: (buckets first at: #start) to: (buckets last at: #end))
!
back
	self moveFrom: past to: future
!
forward
	self moveFrom: future to: past
!
find
	"Keep the rows of the list whose name has some text in it."

	self hasProfile ifFalse: [^ self].
	pattern := self ask: 'A part of a name, with * for any text. Nothing shows all rows.' initialAnswer: pattern.
	self try: [self showList.  self say: nil]
! !

!VMScopeBrowser methodsFor: 'private'!
show: aProfile owned: aBoolean
	"Begin with the hottest code."

	| code |
	self releaseProfile.
	profile := aProfile.
	ownsProfile := aBoolean.
	past := OrderedCollection new.
	future := OrderedCollection new.
	place := VMScopePlace new.
	shown := summary := nil.
	{listPane. histogramPane. regionPane. listingPane} do: [:pane | pane table: nil].
	self hasProfile ifFalse: [^ self].
	summary := self summarize.
	code := profile view: 'code?limit=1'.
	(code isEmpty or: [code first key isNil]) ifFalse: [place := place choosing: code first key].
	self refresh
!
releaseProfile
	ownsProfile == true ifTrue: [profile close].
	ownsProfile := false
!
hasProfile
	"Say so if there is none."

	(profile notNil and: [profile isOpen]) ifTrue: [^ true].
	self say: 'Press profile it to profile an expression; or start and then stop; or open a file.'.
	^ false
!
summarize
	^ String streamContents:
		[:stream |
		stream print: (profile info at: #samples); nextPutAll: ' samples'.
		profile categories rows do:
			[:row | stream nextPutAll: ', ' , row name , ' ' , (VMScopeReport decimal: row percent places: 1) , '%'].
		stream nextPut: $..
		profile isOfSmalltalk ifTrue:
			[stream nextPutAll: ' The method is known for ' , (VMScopeReport decimal: profile methodsPercent places: 1) , '% of the time.']]
!
goTo: aPlace
	((aPlace isSameAs: place) or: [self hasProfile not]) ifTrue: [^ self].
	past addLast: place.
	future := OrderedCollection new.
	place := aPlace.
	self refresh
!
moveFrom: source to: destination
	(source isEmpty or: [self hasProfile not]) ifTrue: [^ self].
	destination addLast: place.
	place := source removeLast.
	self refresh
!
refresh
	"Ask only for what has changed, so that the other panes stay where they were scrolled to."

	| old |
	old := shown.
	shown := place.
	self try:
		[(old isNil or: [old list ~= place list])
			ifTrue: [self showList]
			ifFalse: [listPane selectFirst: [:row | place selection notNil and: [row key = place selection]]].
		(old isNil or: [old listing ~= place listing])
			ifTrue: [self showListingWithRegions: (old isNil or: [old regions ~= place regions])].
		(old isNil or: [old histogram ~= place histogram]) ifTrue: [self showHistogram].
		self say: nil]
!
showList
	| wanted |
	wanted := ('*' , pattern , '*') copyReplaceAll: '**' with: '*'.
	listPane table: ((profile view: place list) select:
		[:row | pattern isEmpty ifTrue: [row totalPercent > 0 or: [(row at: #kind) notNil]] ifFalse: [wanted match: row name]]).
	listPane selectFirst: [:row | place selection notNil and: [row key = place selection]]
!
showListingWithRegions: aBoolean
	| whole |
	place listing isNil ifTrue: [listingPane table: nil.  ^ regionPane table: nil].
	whole := VMScopeListing of: profile key: place listing.
	aBoolean ifTrue: [regionPane table: (whole regionsFrom: (profile view: place regions))].
	listingPane table: whole table.
	listingPane selectFirst: [:row | (row at: #focus) = 1]
!
showHistogram
	"After a zoom into the listed code, show the instructions there."

	| table start |
	table := profile view: (VMScopeTable query: place histogram with: {'buckets=' , histogramPane bucketsWanted printString}).
	histogramPane table: table.
	(table isEmpty or: [place listing isNil or: [(place histogram findString: 'start=' startingAt: 1) = 0]]) ifTrue: [^ self].
	(VMScopeTable view: 'regions' like: place histogram) = place regions ifFalse: [^ self].
	start := table first at: #start.
	listingPane selectFirst: [:row | ((row at: #address) ifNil: [0]) >= start]
!
say: aStringOrNil
	"Show what has just happened, the totals, and the notes of all that is shown."

	| lines |
	lines := OrderedCollection new.
	aStringOrNil notNil ifTrue: [lines add: aStringOrNil].
	pattern isEmpty ifFalse: [lines add: 'The list has only the names that match ' , pattern , '.'].
	summary notNil ifTrue: [lines add: summary].
	{listPane. histogramPane. regionPane. listingPane} do:
		[:pane | pane table notNil ifTrue:
			[pane table notes do: [:each | (lines includes: each) ifFalse: [lines add: each]]]].
	statusPane paragraphs: lines
!
try: aBlock
	"Show why a primitive failed, in place of a debugger."

	VMScope dialect try: aBlock ifFailed: [:text | self say: text asString]
! !

