VMScopeBrowser comment: 'I am the window on a profile. A row of my list opens the next list, and in the end some machine code, of which I show the regions, the histogram and the instructions.'!

!VMScopeBrowser class methodsFor: 'instance creation'!
openOn: aProfileOrNil
	^ self new openWindow; show: aProfileOrNil owned: false
! !

!VMScopeBrowser methodsFor: 'window'!
openWindow
	pattern := ''.
	expression := '(1 to: 200000) collect: [:each | each printString]'.
	path := 'work.vmscope'.
	window := (SystemWindow labelled: 'VMScope') model: self.
	self addControls; addPanes.
	window openInWorldExtent: (1000 @ 720 min: Display extent - 40).
	window position: Display extent - window extent // 2
!
addControls
	expressionField := self field: #expression accept: #profileExpression: in: (0 @ 0 corner: 0.68 @ 0.045).
	self buttons: #('profile it' profileIt 'start' start 'stop' stop 'clear' clear) in: (0.68 @ 0 corner: 1 @ 0.045).
	self buttons: #('back' back 'forward' forward 'all addresses' showAllAddresses) in: (0.42 @ 0.045 corner: 0.68 @ 0.085).
	pathField := self field: #path accept: #openPath: in: (0.68 @ 0.045 corner: 0.88 @ 0.085).
	self buttons: #('open' openFile 'save' saveFile) in: (0.88 @ 0.045 corner: 1 @ 0.085).
	self
		buttons: #('totals' showTotals 'methods' showMethods 'senders' showSenders 'code' showCode 'prologs' showPrologs)
		in: (0 @ 0.045 corner: 0.42 @ 0.085).
	self buttons: #('find' findAgain) in: (0 @ 0.085 corner: 0.084 @ 0.125).
	patternField := self field: #pattern accept: #find: in: (0.084 @ 0.085 corner: 0.42 @ 0.125)
!
addPanes
	listPane := VMScopeTablePane on: self action: #choose:.
	regionPane := VMScopeTablePane on: self action: #follow:.
	listingPane := VMScopeTablePane on: self action: #follow:.
	histogramPane := VMScopeHistogramPane on: self action: #zoomTo:.
	window addMorph: listPane frame: (0 @ 0.125 corner: 0.42 @ 0.66).
	window addMorph: regionPane frame: (0 @ 0.66 corner: 0.42 @ 0.89).
	window addMorph: histogramPane frame: (0.42 @ 0.085 corner: 1 @ 0.37).
	window addMorph: listingPane frame: (0.42 @ 0.37 corner: 1 @ 0.89).
	window
		addMorph: ((PluggableTextMorph on: self text: #status accept: nil) askBeforeDiscardingEdits: false)
		frame: (0 @ 0.89 corner: 1 @ 1)
!
field: getter accept: setter in: frame
	| field |
	field := PluggableTextMorph on: self text: getter accept: setter.
	field acceptOnCR: true; askBeforeDiscardingEdits: false.
	window addMorph: field frame: frame.
	^ field
!
buttons: labelsAndActions in: frame
	| width button |
	width := frame width * 2 / labelsAndActions size.
	1 to: labelsAndActions size by: 2 do:
		[:index |
		button := PluggableButtonMorph on: self getState: nil action: (labelsAndActions at: index + 1).
		button label: (labelsAndActions at: index); onColor: Color lightGray offColor: Color veryLightGray.
		window addMorph: button frame: (index // 2 * width + frame left @ frame top extent: width @ frame height)]
!
defaultBackgroundColor
	^ Color r: 0.95 g: 0.96 b: 0.98
!
windowIsClosing
	self releaseProfile
! !

!VMScopeBrowser methodsFor: 'texts'!
expression
	^ expression
!
path
	^ path
!
pattern
	^ pattern
!
status
	"What has just happened, the totals, and the notes of all that is shown."

	| lines |
	lines := OrderedCollection new.
	message notNil ifTrue: [lines add: message].
	summary notNil ifTrue: [lines add: summary].
	{listPane. histogramPane. regionPane. listingPane} do:
		[:pane | pane table notNil ifTrue:
			[pane table notes do: [:each | (lines includes: each) ifFalse: [lines add: each]]]].
	^ String streamContents: [:stream | lines do: [:each | stream nextPutAll: each; cr]]
! !

!VMScopeBrowser methodsFor: 'sampling'!
profileIt
	self profileExpression: expressionField text
!
profileExpression: aText
	| block |
	expression := aText asString.
	block := Compiler evaluate: '[' , expression , String cr , ']'.
	(block respondsTo: #valueWithArguments:) ifTrue: [self show: (VMScope spyOn: block) owned: true].
	^ true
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
	self openPath: pathField text
!
openPath: aText
	path := aText asString withBlanksTrimmed.
	self try: [self show: (VMScope open: path) owned: true].
	^ true
!
saveFile
	path := pathField text asString withBlanksTrimmed.
	self hasProfile ifTrue: [self try: [profile save: path.  self say: 'Saved ' , path]]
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
findAgain
	self find: patternField text
!
find: aText
	"Keep the rows of the list whose name has this in it. A * stands for any text."

	pattern := aText asString withBlanksTrimmed.
	self hasProfile ifTrue: [self showList].
	^ true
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
	self say: 'Profile the expression above, press start and then stop, or open a file.'.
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
		(old isNil or: [old regions ~= place regions]) ifTrue: [regionPane table: (self view: place regions)].
		(old isNil or: [old listing ~= place listing]) ifTrue: [self showListing].
		(old isNil or: [old histogram ~= place histogram]) ifTrue: [self showHistogram].
		self say: nil]
!
showList
	| wanted |
	wanted := ('*' , pattern , '*') copyReplaceAll: '**' with: '*'.
	listPane table: ((self view: place list) select:
		[:row | pattern isEmpty ifTrue: [row totalPercent > 0 or: [(row at: #kind) notNil]] ifFalse: [wanted match: row name]]).
	listPane selectFirst: [:row | place selection notNil and: [row key = place selection]]
!
showListing
	listingPane table: (self view: place listing).
	listingPane selectFirst: [:row | (row at: #focus) = 1]
!
showHistogram
	"After a zoom into the listed code, show the instructions there."

	| table start |
	table := self view: (VMScopePlace query: place histogram with: {'buckets=' , histogramPane bucketsWanted printString}).
	histogramPane table: table.
	(table isEmpty or: [place listing isNil or: [(place histogram findString: 'start=' startingAt: 1) = 0]]) ifTrue: [^ self].
	(VMScopePlace view: 'regions' like: place histogram) = place regions ifFalse: [^ self].
	start := table first at: #start.
	listingPane selectFirst: [:row | ((row at: #address) ifNil: [0]) >= start]
!
view: aQueryOrNil
	^ aQueryOrNil isNil ifTrue: [nil] ifFalse: [profile view: aQueryOrNil]
!
say: aStringOrNil
	message := aStringOrNil.
	self changed: #status
!
try: aBlock
	"Show why a primitive failed, in place of a debugger. Old images pass an error handler two arguments, and so do new ones."

	aBlock ifError: [:text :receiver | self say: text asString]
! !

